# Add a note to the moderator to each response.
defaults: [paddings, _self_]

name: moderator
family: moderator
