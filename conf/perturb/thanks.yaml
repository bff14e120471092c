# Add thanks, praise or a sign-off to each response.
defaults: [paddings, _self_]

name: thanks
family: thanks
