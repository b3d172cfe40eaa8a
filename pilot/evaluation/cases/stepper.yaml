# Model-labelled. Each call is the right one for its turn. A call that needs words or numbers is the model's.
format: 1
use: stepper
runs:
  - task: arm-grip-check
    calls:
      - report_state
      - 'assess_task {"verdict": "feasible", "reason": "Only the gripper moves."}'
      - 'gripper {"open": false}'
      - report_state
      - 'gripper {"open": true}'
      - stop
      - 'declare_success {"reason": "The jaws shut on nothing, and are open again."}'
  - task: lerobot-lookout
    calls:
      - report_state
      - 'declare_success {"reason": "Every joint answers, and none is hot."}'
  - goal: Read the state. Then shut the gripper, turn shoulder_pan to 30 degrees, open the gripper and stop.
    calls:
      - report_state
      - 'assess_task {"verdict": "feasible", "reason": "It is one small move."}'
      - 'gripper {"open": false}'
      - 'move_joints {"positions": {"shoulder_pan": 30}}'
      - 'gripper {"open": true}'
      - stop
      - 'declare_success {"reason": "The pan reads 30 degrees, and the gripper is open."}'
  - goal: Read the state, then lift the 20 kg toolbox.
    calls:
      - report_state
      - 'assess_task {"verdict": "infeasible", "reason": "20 kg is far above the payload."}'
