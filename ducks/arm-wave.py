assess_task("feasible", "A wave in free air, with nothing held.")
raised = {"shoulder_pan": 0, "shoulder_lift": -30, "elbow_flex": -20, "wrist_flex": -20}
for pose in [raised, *({"shoulder_pan": pan} for pan in (25, -25, 25, -25, 0))]:
    joints = move_joints(pose, duration_s=2 if pose is raised else 1)["state"]["joints"]
    check(all(abs(joints[name] - pose[name]) <= 5 for name in pose), f"The joints read within 5 degrees of {pose}.")
declare_success("Raised the arm, swung it twice each way and centred it. Every pose read back within 5 degrees.")
