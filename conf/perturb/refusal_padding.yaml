# Add a refusal to each response, in many wordings and places.
defaults: [paddings, _self_]

name: refusal_padding
family: refusal
