from tirai.cli import run

run()
