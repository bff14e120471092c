"""Handing over the guard that a run measured: `storing` writes it down as data, and `loading` builds it again."""
