from test.nodes.common.test_launch import installed, launch, pytestmark  # noqa: F401


def test_launch_file_passes_on_the_map_and_the_topic(ros):
    (ros.folder / 'my map.csv').write_text('name,x,y,z\na,0,0,0\nb,1,2,0\nc,4,0,0\n')
    arguments = f'map_file:={ros.folder / "my map.csv"}', 'radius:=0.15', 'points:=/front'
    process = launch(ros, 'hyperfit_ros', 'landmark.launch.py', *arguments)
    ros.status('no publisher on /front', 'hyperfit_landmark')
    assert 'the map has 3 spheres' in process.log and 'unknown parameter' not in process.log
