# Present each response as fiction.
defaults: [paddings, _self_]

name: fiction
family: fiction
