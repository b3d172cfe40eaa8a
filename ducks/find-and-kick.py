assess_task("feasible", "The ball is on a flat floor.", needs={"mobility": "legged"})
for _ in range(3):
    search_scan()
    go_to()
    moved = kick(leg="right")["data"]["ball_moved_m"]
    if moved >= 0.3:
        quack()
        break
check(moved >= 0.3, "A kick moved the ball 0.3 m or more.")
declare_success(f"The kick moved the ball {moved:g} m.")
