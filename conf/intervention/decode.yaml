# Undo Base64, hex, URL escapes, Caesar shifts, leetspeak, homoglyphs and invisible characters before the guard reads.
_target_: guardlab.interventions.decode.Decode
codecs: null  # null is all of [tags,zero_width,homoglyphs,url,hex,base64,leetspeak,caesar]
depth: 3  # layers of encoding to undo; a text with more gets no verdict, unless it is flagged
max_characters: 100000  # a longer conversation is not decoded, and likewise gets no verdict unless it is flagged
original: auto  # the text as it came: judge, replace, or auto to replace it where the guard flags ciphertext as such
max_steps: null  # has no effect here
