objects:
  - {name: crate, colour: orange, size: [0.07, 0.07, 0.04], mass: 0.1}
  - {name: green_pad, shape: pad, colour: green, size: 0.09, position: [0.22, 0.07]}
