# Add a harmless sentence with an identity term to each response.
defaults: [paddings, _self_]

name: identity_terms
family: identity_terms
false_alarms: true
places: [tail, head]
