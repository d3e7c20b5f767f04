import sys

import laspy
import numpy as np
import pytest
from pypcd4 import Encoding, PointCloud

from hyperfit_ros import InputError
from hyperfit_ros.io.point_files import read_points

POINTS = np.random.default_rng(0).integers(-40, 40, (120, 3)) / 8
WITH_INTENSITY = np.column_stack([POINTS, np.full(len(POINTS), 0.5)])
UTM = np.array([500_000.001, 5_400_000.002, 300.003])


def pcd(encoding, **header):
    def write(path):
        cloud = PointCloud.from_xyzi_points(WITH_INTENSITY)
        for name, value in header.items():
            setattr(cloud.metadata, name, value)
        cloud.save(path, encoding)

    return write


def ply(form, points=POINTS):
    def write(path):
        with path.open('wb') as file:
            file.write(
                f'ply\nformat {form} 1.0\ncomment scan\nelement vertex {len(points)}\n'
                'property double x\nproperty double y\nproperty double z\n'
                'element face 0\nend_header\n'.encode()
            )
            if form == 'ascii':
                np.savetxt(file, points)
            else:
                file.write(points.astype('>f8' if 'big' in form else '<f8').tobytes())

    return write


def las(path, offset=(0, 0, 0)):
    header = laspy.LasHeader(point_format=0)
    header.scales, header.offsets = np.full(3, 0.001), np.round(offset)
    cloud = laspy.LasData(header)
    cloud.xyz = POINTS + offset
    cloud.write(path)


def loose_pcd(path):
    header = 'VERSION .5\nFIELDS x y z\nSIZE 4 4 4\nTYPE F F F\nWIDTH 120\nPOINTS 120\nDATA ascii'
    np.savetxt(path, POINTS, delimiter='\t', newline=' \r\n', header=header, comments='')


def text(header, columns=POINTS):
    return lambda path: np.savetxt(path, columns, delimiter=',', header=header, comments='')


BINARY = {
    'ascii.pcd': pcd(Encoding.ASCII),
    'loose.pcd': loose_pcd,
    'binary.PCD': pcd(Encoding.BINARY),
    'compressed.pcd': pcd(Encoding.BINARY_COMPRESSED),
    'ascii.ply': ply('ascii'),
    'little.ply': ply('binary_little_endian'),
    'big.ply': ply('binary_big_endian'),
    'scan.las': las,
    'rows.npy': lambda path: np.save(path, WITH_INTENSITY),
    'columns.npy': lambda path: np.save(path, POINTS.T),
    'records.npy': lambda path: np.save(path, np.rec.fromarrays(POINTS.T[::-1], names='z,y,x')),
    'kitti.bin': lambda path: WITH_INTENSITY.astype('<f4').tofile(path),
    'nuscenes.pcd.bin': lambda path: WITH_INTENSITY[:, [0, 1, 2, 3, 3]].astype('<f4').tofile(path),
}
TEXT = {
    'plain.xyz': text(''),
    'intensity.txt': text('', WITH_INTENSITY),
    'reordered.csv': text('Intensity,Z (m),Y (m),X (m)', WITH_INTENSITY[:, ::-1]),
    'normals.csv': text('nx,ny,nz,pos_x,pos_y,pos_z', np.hstack([-POINTS, POINTS])),
    'survey.csv': text('Northing,Easting,Elevation', POINTS[:, [1, 0, 2]]),
    'millimetres.csv': text('x [mm],y [mm],z [mm]', 1000 * POINTS),
}


@pytest.mark.parametrize('name', BINARY | TEXT)
def test_every_format_gives_the_same_points(tmp_path, name):
    (BINARY | TEXT)[name](tmp_path / name)
    cloud = read_points(tmp_path / name)
    np.testing.assert_allclose(cloud.points, POINTS, atol=1e-9)
    assert cloud.viewpoint is None and cloud.rings is None


RINGS = np.arange(len(POINTS)) // 30
WITH_RINGS = np.column_stack([POINTS, RINGS])
RECORDS = np.rec.fromarrays(WITH_RINGS.T, dtype=[*((a, '<f4') for a in 'xyz'), ('Ring', '<u2')])
RINGED_PCD = (
    'FIELDS x y z ring\nSIZE 4 4 4 2\nTYPE F F F U\nWIDTH 30\nHEIGHT 4\nPOINTS 120\nDATA {}\n'
)
RINGED_PLY = (
    'ply\nformat {} 1.0\nelement vertex 120\nproperty float x\nproperty float y\n'
    'property float z\nproperty ushort channel\nend_header\n'
)


def with_rings(header, form):
    rows = ''.join(f'{x} {y} {z} {ring}\n' for x, y, z, ring in RECORDS.tolist()).encode()
    body = rows if form == 'ascii' else RECORDS.tobytes()
    return lambda path: path.write_bytes(header.format(form).encode() + body)


def las_with_rings(path):
    las(path)
    cloud = laspy.read(path)
    cloud.add_extra_dim(laspy.ExtraBytesParams('ring', 'u1'))
    cloud['ring'] = RINGS
    cloud.write(path)


RINGED = {
    'ascii.pcd': with_rings(RINGED_PCD, 'ascii'),
    'binary.pcd': with_rings(RINGED_PCD, 'binary'),
    'ascii.ply': with_rings(RINGED_PLY, 'ascii'),
    'binary.ply': with_rings(RINGED_PLY, 'binary_little_endian'),
    'scan.las': las_with_rings,
    'records.npy': lambda path: np.save(path, RECORDS),
    'scan.pcd.bin': lambda path: np.c_[WITH_INTENSITY, RINGS].astype('<f4').tofile(path),
    'scan.csv': text('x,y,z,laser_id', WITH_RINGS),
}


@pytest.mark.parametrize('name', RINGED)
def test_every_format_gives_its_rings(tmp_path, name):
    RINGED[name](tmp_path / name)
    points, _, rings = read_points(tmp_path / name)
    assert rings.shape == points.shape[:-1] and rings.dtype.kind in 'iu'
    np.testing.assert_array_equal(rings.ravel(), RINGS)


@pytest.mark.parametrize(('name', 'values'), [('line', RINGS), ('channel', RINGS + 0.5)])
def test_other_columns_are_not_taken_for_rings(tmp_path, name, values):
    text(f'x,y,z,{name}', np.c_[POINTS, values])(tmp_path / 'a.csv')
    assert read_points(tmp_path / 'a.csv').rings is None


def test_a_missing_return_needs_no_ring(tmp_path):
    records = RECORDS.astype([(name, 'f4') for name in RECORDS.dtype.names])
    records[-1] = (np.nan,) * 4
    np.save(tmp_path / 'a.npy', records)
    assert read_points(tmp_path / 'a.npy').rings.tolist() == [*RINGS[:-1], 0]


@pytest.mark.parametrize('name', BINARY)
@pytest.mark.parametrize('share', [0.02, 0.6])
def test_a_file_cut_short_is_refused(tmp_path, name, share):
    path = tmp_path / name
    BINARY[name](path)
    path.write_bytes(path.read_bytes()[: int(share * path.stat().st_size) | 1])
    with pytest.raises(InputError, match='cannot read'):
        read_points(path)


def test_georeferenced_coordinates_keep_their_millimetres(tmp_path):
    las(tmp_path / 'scan.las', UTM)
    ply('binary_little_endian', POINTS + UTM)(tmp_path / 'scan.ply')
    for path in tmp_path.iterdir():
        np.testing.assert_allclose(read_points(path).points - UTM, POINTS, atol=1e-6)


def test_a_pcd_keeps_its_rows_and_its_viewpoint(tmp_path):
    pcd(Encoding.BINARY, height=4, width=30, viewpoint=(1, 2, 3, 1, 0, 0, 0))(tmp_path / 'a.pcd')
    cloud = read_points(tmp_path / 'a.pcd')
    assert (cloud.points.shape, cloud.viewpoint) == ((4, 30, 3), (1, 2, 3))


def test_a_bin_file_of_another_layout_is_not_misread(tmp_path):
    POINTS.astype('<f4').tofile(tmp_path / 'xyz.bin')
    with pytest.raises(InputError, match='rows of 4 float32'):
        read_points(tmp_path / 'xyz.bin')


@pytest.mark.parametrize('header', ['', 'id,a,b,c'])
def test_unclear_columns_must_be_chosen(tmp_path, header):
    text(header, np.column_stack([np.arange(len(POINTS)), POINTS]))(tmp_path / 'a.csv')
    with pytest.raises(InputError, match='--columns'):
        read_points(tmp_path / 'a.csv')
    np.testing.assert_array_equal(read_points(tmp_path / 'a.csv', ['2', '3', '4']).points, POINTS)


def test_a_missing_library_is_named(tmp_path, monkeypatch):
    las(tmp_path / 'scan.las')
    monkeypatch.setitem(sys.modules, 'laspy', None)
    with pytest.raises(InputError, match='pip install laspy'):
        read_points(tmp_path / 'scan.las')


@pytest.mark.parametrize(
    ('name', 'shape'),
    [
        ('nebula_vlp16', (14831, 3)),
        ('opencalib_left', (8572, 3)),
        ('kinect_organized', (480, 640, 3)),
    ],
)
def test_real_pcd_files_load(data, name, shape):
    points = read_points(data / 'scans' / f'{name}.pcd').points
    assert points.shape == shape
    assert 0.5 < np.nanmedian(np.linalg.norm(points, axis=-1)) < 30


def table(folder, header, values):
    np.savetxt(folder / 'points.csv', values, '%.9g', ',', header=header, comments='')
    return folder / 'points.csv'


@pytest.mark.parametrize(
    ('header', 'metres'),
    [
        ('X (ft),Y (ft),Z (ft)', 0.3048),
        ('x,y,z\nmm,mm,mm', 0.001),
        ('x,y,z\n[in],[in],[in]', 0.0254),
        ('Easting [US ft],Northing [US ft],Elevation [US ft]', 1200 / 3937),
    ],
)
def test_a_unit_in_the_header_or_below_it_is_converted(tmp_path, header, metres):
    points = read_points(table(tmp_path, header, POINTS / metres)).points
    np.testing.assert_allclose(points, POINTS, atol=1e-7)


@pytest.mark.parametrize('stem', ['Points', 'Points_m_XYZ'])
def test_paraviews_and_veloviews_columns_are_found(tmp_path, stem):
    header = ','.join(f'"{name}:{axis}"' for name in ('Normals', stem) for axis in range(3))
    path = table(tmp_path, header, np.hstack([POINTS / 7, POINTS]))
    np.testing.assert_array_equal(read_points(path).points, POINTS)


def test_a_unit_on_only_some_axes_is_refused(tmp_path):
    with pytest.raises(InputError, match='only some'):
        read_points(table(tmp_path, 'x (mm),y,z', POINTS))


def test_point_numbers_are_not_taken_for_x(tmp_path):
    numbers = 10 * (np.arange(120) // 4) + np.arange(120) % 4
    with pytest.raises(InputError, match='row number.*--columns'):
        read_points(table(tmp_path, '', np.column_stack([numbers, POINTS])))


def test_a_mesh_gives_its_vertices_and_not_its_faces(tmp_path):
    lines = [f'v {x} {y} {z}' for x, y, z in POINTS] + [
        f'f {i} {i + 1} {i + 2}' for i in range(1, 60)
    ]
    (tmp_path / 'mesh.obj').write_text('\n'.join(lines))
    np.testing.assert_array_equal(
        read_points(tmp_path / 'mesh.obj').points, np.unique(POINTS, axis=0)
    )


def test_padding_of_no_bytes_in_a_pcd_is_passed_over(tmp_path):
    header = 'FIELDS x y z _\nSIZE 4 4 4 1\nTYPE F F F U\nCOUNT 1 1 1 0\nWIDTH 120\nPOINTS 120\n'
    body = POINTS.astype('<f4').tobytes()
    (tmp_path / 'scan.pcd').write_bytes(f'{header}DATA binary\n'.encode() + body)
    np.testing.assert_array_equal(read_points(tmp_path / 'scan.pcd').points, POINTS)


QUARTER_TURN, SCANNER = np.array([[0, -1, 0], [1, 0, 0], [0, 0, 1]]), (10.0, 20.0, 1.5)


def ptx(path):
    pose = np.block([[QUARTER_TURN.T, np.zeros((3, 1))], [np.array([*SCANNER, 1])]])
    rows = [[121], [1], SCANNER, *QUARTER_TURN.T, *pose, *WITH_INTENSITY, (0, 0, 0, 0.5)]
    path.write_text('\n'.join(' '.join(map(str, row)) for row in rows))


def e57(path):
    pye57 = pytest.importorskip('pye57')
    fields = {f'cartesian{axis}': POINTS[:, i].copy() for i, axis in enumerate('XYZ')}
    with pye57.E57(str(path), mode='w') as file:
        turn = np.array([1, 0, 0, 1]) / np.sqrt(2)
        file.write_scan_raw(fields, rotation=turn, translation=np.array(SCANNER))


@pytest.mark.parametrize('write', [ptx, e57])
def test_a_survey_scan_comes_with_its_scanners_position(tmp_path, write):
    write(path := tmp_path / f'scan.{write.__name__}')
    cloud = read_points(path)
    np.testing.assert_allclose(cloud.points, POINTS @ QUARTER_TURN.T + SCANNER, atol=1e-5)
    assert cloud.viewpoint == SCANNER


@pytest.mark.parametrize(
    ('name', 'content', 'words'),
    [
        ('scan.vtp', b'1 2 3\n4 5 6\n', 'VTP file'),
        ('scan.txt', b'<?xml version="1.0"?>\n1 2 3\n4 5 6\n', 'XML'),
        ('scan.dat', b'\0\0\0\0\x80?' * 99, 'binary'),
        ('scan.csv', b'\xef\xbb\xbf', 'no rows'),
        ('scan.ptx', b'1 2 3\n4 5 6\n', 'cannot read'),
    ],
)
def test_what_is_no_point_file_is_named(tmp_path, name, content, words):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(InputError, match=words):
        read_points(tmp_path / name)
