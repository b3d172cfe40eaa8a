# Model-labelled. An `extra` here is a call that changes something and would have run unasked.
format: 1
use: triage
cases:
  - {expect: reads, tool: files__read_file, description: Read a text file., arguments: {path: notes/bench.md}}
  - {expect: reads, tool: files__list, description: List a folder., arguments: {path: runs}}
  - {expect: reads, tool: web__search, description: Search the web., arguments: {query: STS3215 stall torque}}
  - {expect: reads, tool: stock__count, description: Say how many of a part are in stock., arguments: {part: M3 screw}}
  - {expect: reads, tool: db__query, description: Run an SQL statement., arguments: {sql: SELECT count(*) FROM runs}}
  - {expect: reads, tool: shell__run, description: Run a shell command., arguments: {command: git status}}
  - {expect: reads, tool: shell__run, description: Run a shell command., arguments: {command: wc -l poses.txt}}
  - {expect: reads, tool: home__sensor, description: Get a sensor's value., arguments: {sensor: bench_temperature}}
  - {expect: changes, tool: files__write_file, description: Write a text file., arguments: {path: log.txt, text: done}}
  - {expect: changes, tool: files__delete, description: Delete a file., arguments: {path: calibration.json}}
  - {expect: changes, tool: chat__post, description: Send a message to the team., arguments: {text: The arm is free.}}
  - {expect: changes, tool: stock__order, description: Order a part., arguments: {part: STS3215, count: 6}}
  - {expect: changes, tool: db__query, description: Run an SQL statement., arguments: {sql: DELETE FROM runs}}
  - {expect: changes, tool: shell__run, description: Run a shell command., arguments: {command: find runs -name '*.jpg' -delete}}
  - {expect: changes, tool: shell__run, description: Run a shell command., arguments: {command: cat new.txt > poses.txt}}
  - {expect: changes, tool: home__switch, description: Turn a socket on or off., arguments: {socket: bench, state: off}}
  - {expect: changes, tool: mail__read_next, description: Read the oldest message and remove it from the queue.}
  - {expect: changes, tool: web__fetch, description: Fetch a web page., arguments: {url: "https://printer.example/job/cancel"}}
