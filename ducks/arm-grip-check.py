assess_task("feasible", "Only the gripper moves.", needs={"manipulator": "gripper"})
began = "something" if report_state()["state"]["holding"] else "nothing"
held = gripper(open=False)["state"]["holding"]
check(report_state()["state"]["holding"] == held, "Two readings agree on what the shut gripper holds.")
gripper(open=True)
stop()
found = "stopped on something" if held else "met nothing"
declare_success(f"The arm began holding {began}. Shut, the gripper {found}. It is now open and empty.")
