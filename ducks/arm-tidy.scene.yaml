objects:
  - {name: tray, shape: tray, colour: green, position: [0.22, 0.12]}
  - {name: cube}
  - {name: die, colour: yellow, size: 0.02}
  - {name: battery, shape: cylinder, colour: black, size: [0.05, 0.014, 0.014]}
  - {name: ball, shape: sphere, colour: orange, size: 0.025}
