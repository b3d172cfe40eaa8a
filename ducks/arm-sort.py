assess_task("feasible", "The cubes are light and within reach.", needs={"manipulator": "gripper", "payload_kg": 0.02})
placed = []
for cube, pad in [("red cube", "green pad"), ("blue cube", "yellow pad")]:
    pick(cube)
    placed.append(place(pad)["summary"])
go_to_pose("home")
declare_success(f"The arm {'; '.join(placed)}. It is empty and at home.")
