assess_task("feasible", "The crate is light and within reach, and slides on the table.")
pushed = push("crate", onto="green_pad")
go_to_pose("home")
declare_success(f"The {pushed['summary']}. The arm is at home.")
