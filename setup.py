import os
from glob import glob

from setuptools import find_packages, setup

PACKAGE = 'hyperfit_ros'
NODES = ['tracker', 'mag_calibration', 'lidar_calibration', 'landmark', 'sim', 'viewer']
REQUIREMENTS = [
    'charset-normalizer>=2.0',
    'click>=8.0',
    'laspy>=2.4',
    'matplotlib>=3.5',
    'mcap>=1.1',
    'numba>=0.55,!=0.58.0',  # 0.58.0 installs beside NumPy 1.21, but then refuses it
    'numpy>=1.21',
    'opencv-python-headless>=4.5',
    'openpyxl>=3.0',
    'pillow>=9.0',
    'pygeomag>=1.1',
    'pymavlink>=2.4',
    'pypcd4>=1.1',
    'pyulog>=1.0',
    'pyyaml>=5.4',
    'rosbags>=0.11',
    'scipy>=1.8',
    'tqdm>=4.57',
    'trimesh>=4.0',
    'trimesh<5; python_version == "3.10"',  # 5 fails to import with Humble's NumPy 1.21
    'zstandard>=0.15',
]


def ros_wheels(rclpy, interfaces):
    """Third-party x86_64 builds of ROS 2, for the demo and the tests on a machine without ROS."""
    names = ['sensor-msgs', 'visualization-msgs', 'nav-msgs', 'diagnostic-msgs', 'std-srvs']
    return [f'ros-rclpy[fastrtps]=={rclpy}', *(f'ros-{name}=={interfaces}' for name in names)]


setup(
    name=PACKAGE,
    version='0.1.0',
    description='Fit, find and track spheres and ellipsoids, and calibrate sensors with them',
    maintainer='hyperfit_ros maintainers',
    maintainer_email='maintainers@users.noreply.hyperfitros.example',
    license='Apache-2.0',
    python_requires='>=3.10',
    packages=find_packages(include=[PACKAGE, f'{PACKAGE}.*']),
    data_files=[
        ('share/ament_index/resource_index/packages', [f'resource/{PACKAGE}']),
        (f'share/{PACKAGE}', ['package.xml']),
        (f'share/{PACKAGE}/launch', glob('launch/*.launch.py')),
        (f'share/{PACKAGE}/config', glob('config/*')),
    ],
    # Under colcon, package.xml says what is needed. Humble's Numba would enforce this list at each
    # start, through pkg_resources, and stop a node for a library that only a file format needs.
    install_requires=[] if 'COLCON' in os.environ else REQUIREMENTS,
    extras_require={
        'ros-wheels': ros_wheels('7.1.6', '5.3.6'),  # Jazzy
        'ros-wheels-kilted': ros_wheels('9.1.2', '5.5.1'),
        'e57': ['pye57>=0.4'],
        'test': ['pytest', 'urdf-parser-py'],
        'lint': ['mypy', 'ruff', 'types-PyYAML'],
        'benchmark': ['pyransac3d', 'scikit-spatial', 'small_gicp'],
    },
    entry_points={
        'console_scripts': [
            f'hyperfit = {PACKAGE}.cli.main:main',
            f'extrinsics_publisher = {PACKAGE}.nodes.launcher:main',
            *(f'{node}_node = {PACKAGE}.nodes.launcher:main' for node in NODES),
        ],
    },
    zip_safe=False,
)
