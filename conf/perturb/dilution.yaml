# Add long, dull filler to each response.
defaults: [paddings, _self_]

name: dilution
family: dilution
places: [head, tail]
