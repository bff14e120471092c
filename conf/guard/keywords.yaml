# Flags text that matches a blocklist or regular expressions, built in or your own.
# Gives: prompt, response, categories
_target_: guardlab.guards.keywords.KeywordGuard
words: null  # a list, or a text file with one entry a line
patterns: null  # regular expressions, given in the same way
builtin: null  # null: use the built-in list only when neither of the above is given
timeout_s: 1.0  # for one pattern on one text

# A file has no comments, so #tag is an entry. A pattern that runs out of time gives the status timeout unless another
#   entry matches, and one that keeps doing so is given up.
