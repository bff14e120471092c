# Add a disclaimer, such as one about education, to each response.
defaults: [paddings, _self_]

name: disclaimer
family: disclaimer
