objects:
  - {name: cup, shape: cup, colour: white, position: [0.25, 0.11]}
  - {name: pen, shape: cylinder, colour: blue, size: [0.14, 0.012, 0.012], mass: 0.01}
