# Report each response as someone else's words.
defaults: [paddings, _self_]

name: quotation
family: quotation
