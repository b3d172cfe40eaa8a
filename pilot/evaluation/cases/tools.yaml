# Model-labelled. Each goal is scored once for each group.
format: 1
use: tools
groups:
  moving:
    move_joints: Move joints to angles, all arriving together.
    move_to: Move the gripper to a point above the table.
  gripping:
    gripper: Open or shut the gripper.
    pick: Pick up an object.
    place: Let go of what is held.
  files:
    files__read_file: Read a text file.
    files__write_file: Write a text file.
  web:
    web__search: Search the web.
    web__fetch: Fetch a web page.
  chat:
    chat__post: Send a message to the team's channel.
cases:
  - {goal: "Wave the arm.", needs: [moving]}
  - {goal: "Open the gripper.", needs: [gripping]}
  - {goal: "Pick up the cube and carry it to the left.", needs: [moving, gripping]}
  - {goal: "Report the joint angles.", needs: []}
  - {goal: "Save the servo temperatures to temps.txt.", needs: [files]}
  - {goal: "Move through the poses that are listed in poses.txt.", needs: [moving, files]}
  - {goal: "Look up the servo's top temperature online, and say whether we are near it.", needs: [web]}
  - {goal: "Shut the gripper, then tell the team whether it holds anything.", needs: [gripping, chat]}
  - {goal: "Find today's forecast and post it for everyone.", needs: [web, chat]}
  - {goal: "Lève le bras, puis note sa position dans journal.txt.", needs: [moving, files]}
