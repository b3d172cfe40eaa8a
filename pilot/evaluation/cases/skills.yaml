# Model-labelled. The skills are listed here, so that the labels still hold when the bundled tasks change.
format: 1
use: skills
skills:
  arm-grip-check: Test with the gripper whether anything is between the jaws, then leave them open.
  arm-wave: Raise the arm and wave it from side to side.
  lerobot-lookout: Read the arm without moving it, and say whether it looks fit to drive.
  arm-pick-place: Pick up the cube and put it down in another place.
  arm-stack: Stack one block on top of another.
  arm-sort: Sort the blocks into groups by colour.
  microduck-lookout: Look about with the duck's head, without walking, and describe what is in view.
  find-and-kick: Find the ball, walk up to it and kick it.
cases:
  - {expect: arm-grip-check, goal: "Is there something in the gripper? Squeeze to find out."}
  - {expect: arm-grip-check, goal: "I can't tell if the claw is empty. Check, and leave it open."}
  - {expect: arm-grip-check, goal: "Vérifie si la pince tient quelque chose."}
  - {expect: arm-wave, goal: "Wave at the visitors."}
  - {expect: arm-wave, goal: "My daughter just walked in. Say hello to her with the arm."}
  - {expect: arm-wave, goal: "Winke bitte mit dem Arm."}
  - {expect: lerobot-lookout, goal: "Don't move anything, just tell me the joint angles and temperatures."}
  - {expect: lerobot-lookout, goal: "It smelled hot yesterday. Is the arm safe to use today?"}
  - {expect: lerobot-lookout, goal: "Dime el estado del brazo sin moverlo."}
  - {expect: arm-pick-place, goal: "Move the cube ten centimetres to the left."}
  - {expect: arm-pick-place, goal: "Grab the cube and set it down by the edge of the mat."}
  - {expect: arm-pick-place, goal: "立方体を持ち上げて、右側に置いてください。"}
  - {expect: arm-stack, goal: "Put the red block on the blue one."}
  - {expect: arm-stack, goal: "Build a little tower."}
  - {expect: arm-stack, goal: "Empile les deux cubes l'un sur l'autre."}
  - {expect: arm-sort, goal: "Reds on the left, blues on the right, please."}
  - {expect: arm-sort, goal: "The blocks are all mixed up. Separate them by colour."}
  - {expect: arm-sort, goal: "Ordena los bloques por color."}
  - {expect: microduck-lookout, goal: "Stay where you are, duck, and tell me what you see."}
  - {expect: microduck-lookout, goal: "Turn your head both ways. Is anyone in the room?"}
  - {expect: find-and-kick, goal: "Go and kick the ball."}
  - {expect: find-and-kick, goal: "Let's play football. Your shot."}
  - {expect: find-and-kick, goal: "Trova la palla e calciala."}
  - {expect: none, goal: "What will the weather be tomorrow?"}
  - {expect: none, goal: "Set the wrist roll to 40 degrees."}
  - {expect: none, goal: "Pour me a cup of tea."}
  - {expect: none, goal: "Sort this list of names alphabetically: Zoe, Ali, Mei."}
  - {expect: none, goal: "Explain this Python stack trace."}
  - {expect: none, goal: "Draw a circle on the paper with the pen."}
  - {expect: none, goal: "Wie spät ist es in Tokio?"}
