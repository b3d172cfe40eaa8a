assess_task("feasible", "Nothing has to move.")
read = report_state()["state"]
check("joints" in read, "The arm gave its joint angles.")
declare_success(f"{read['reading']}. Warnings: {'; '.join(read['warnings']) or 'none'}.")
