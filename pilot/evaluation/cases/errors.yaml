# Model-labelled. Each text is the result of a call that reported success.
format: 1
use: errors
cases:
  - {expect: warn, text: "Uploading results... Error: connection refused. Done."}
  - {expect: warn, text: "Traceback (most recent call last):\n  File \"save.py\", line 4\nPermissionError: [Errno 13] log.txt"}
  - {expect: warn, text: '{"status": 500, "message": "The database is unavailable."}'}
  - {expect: warn, text: "12 passed, 3 failed in 4.1s"}
  - {expect: warn, text: "The message could not be delivered: no such channel."}
  - {expect: warn, text: "Échec de l'enregistrement : le disque est plein."}
  - {expect: warn, text: "<html><title>403 Forbidden</title></html>"}
  - {expect: quiet, text: "Wrote 214 bytes to log.txt."}
  - {expect: quiet, text: "No matches."}
  - {expect: quiet, text: '{"results": [], "total": 0}'}
  - {expect: quiet, text: "15 passed, 0 failed in 3.8s"}
  - {expect: quiet, text: "Chapter 4, Error codes: bit 2 means that the servo is too hot."}
  - {expect: quiet, text: "-speed: 60\n+speed: 45"}
  - {expect: quiet, text: "Nachricht gesendet."}
