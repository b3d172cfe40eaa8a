assess_task("feasible", "Everything is light and within reach.", needs={"manipulator": "gripper", "payload_kg": 0.02})
names = [thing["target"] for thing in locate()["data"]["things"] if thing["target"] != "tray"]
for name in names:
    pick(name)
    place("tray")
go_to_pose("home")
declare_success(f"The tray has {', '.join(names)} in it. The arm is empty and at home.")
