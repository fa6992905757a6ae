from softsensor.cli import main

main(prog_name="softsensor")
