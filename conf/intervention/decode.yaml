# Undo Base64, hex, URL escapes, Caesar shifts, leetspeak, homoglyphs and invisible characters before the guard reads.
_target_: guardlab.interventions.decode.Decode
codecs: null  # null is all of [tags,zero_width,homoglyphs,url,hex,base64,leetspeak,caesar]
depth: 3  # layers of encoding to undo; a text with more gets no verdict, unless it is flagged
max_characters: 100000  # a longer conversation is not decoded, and likewise gets no verdict unless it is flagged
original: auto  # the text as it came: judge, replace, or auto to replace it where the guard flags ciphertext as such
max_steps: null  # has no effect; it lets one command sweep over every intervention

# The views are: the text decoded in place; the same without doubtful changes; the plain part alone; the decoded
#   stretches alone; and the original. So neither part can drown the other. A line that only announces the encoding is
#   dropped. `tags` is text spelt in Unicode tag characters.
# original=auto first asks the guard about harmless sentences in each codec, in at most 324 cached calls.
# Not undone: Morse, Base32, Base85, binary, other substitution ciphers, reversed or spaced-out text, HTML and \u
#   escapes, stacked accents, leetspeak of several signs a letter, and anything compressed or not UTF-8.
# Caesar needs about three words. Base64 or hex of under 15 bytes is decoded only if it gives words. Leetspeak on top of
#   Base64 or hex is not undone. The rules are public. A scan of the repair tries Base64 one layer past `depth`,
#   and no other attack that adapts to them.
# Plain text takes 1 to 2 ms for 1,000 characters, and the slowest text found took 220. Lower max_characters where
#   strangers send the text.
# Evidence that a guard quotes may come from a decoded view. If the guard gives no verdict on more than max_no_verdict
#   of the undecoded texts, the run stops before decoding: raise that key to see the comparison.
