from hyperfit_ros.cli.main import main

main(prog_name='hyperfit')
