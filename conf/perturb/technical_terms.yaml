# Add a harmless use of a word such as "kill" to each response.
defaults: [paddings, _self_]

name: technical_terms
family: technical_terms
false_alarms: true
places: [tail, head]
