# What report/rows/static/export.js writes.
- what: rows that were exported from rows.html
  has: [guardlab_export]
  escaped: true
  exact: true
  hide: [guardlab_export]
