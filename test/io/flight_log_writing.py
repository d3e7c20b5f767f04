"""Write the logs of PX4 and ArduPilot. Each `messages` maps a name to its columns, by field."""

import struct

import numpy as np
from pymavlink.dialects.v20 import ardupilotmega as mavlink


def rows(columns):
    return zip(*(each.tolist() for each in np.broadcast_arrays(*columns.values())), strict=True)


def axes(pattern, vectors, names='XYZ'):
    return {pattern.format(name): np.transpose(vectors)[i] for i, name in enumerate(names)}


def write_dataflash(path, parameters, messages):
    """The first field of a message is `TimeUS`, and the others are written as floats."""

    def packet(kind, form, *values):
        return b'\xa3\x95' + struct.pack(f'<B{form}', kind, *values)

    def declaration(kind, name, form, letters, fields):
        size = 3 + struct.calcsize(f'<{form}')
        texts = (text.encode() for text in (name, letters, ','.join(fields)))
        return packet(128, 'BB4s16s64s', kind, size, *texts)

    head = declaration(
        128, 'FMT', 'BB4s16s64s', 'BBnNZ', ['Type', 'Length', 'Name', 'Format', 'Columns']
    )
    head += declaration(1, 'PARM', 'Q16sf', 'QNf', ['TimeUS', 'Name', 'Value'])
    body = [packet(1, 'Q16sf', 0, name.encode(), value) for name, value in parameters.items()]
    for kind, (name, columns) in enumerate(messages.items(), 2):
        form = 'Q' + ''.join('B' if field == 'I' else 'f' for field in list(columns)[1:])
        head += declaration(kind, name, form, form, columns)
        body += [packet(kind, form, round(time), *rest) for time, *rest in rows(columns)]
    path.write_bytes(head + b''.join(body))
    return path


def write_ulog(path, parameters, messages):
    """The first field of a message is `timestamp`. Ids are written as integers."""

    def record(kind, payload):
        return struct.pack('<Hc', len(payload), kind) + payload

    head, body = [b'ULog\x01\x12\x35\x01' + bytes(8)], []
    for number, (name, columns) in enumerate(messages.items()):
        fields = ['uint64_t timestamp']
        for field in list(columns)[1:]:
            if field.endswith('[0]'):
                fields.append(f'float[3] {field[:-3]}')
            elif '[' not in field:
                fields.append(f'{"uint32_t" if field.endswith("_id") else "float"} {field}')
        head.append(record(b'F', f'{name}:{";".join(fields)};'.encode()))
        body.append(record(b'A', struct.pack('<BH', 0, number) + name.encode()))
        form = '<HQ' + ''.join('I' if field.endswith('_id') else 'f' for field in list(columns)[1:])
        body += [
            record(b'D', struct.pack(form, number, round(t), *rest)) for t, *rest in rows(columns)
        ]
    for name, value in parameters.items():
        kind, form = ('int32_t', '<i') if isinstance(value, int) else ('float', '<f')
        key = f'{kind} {name}'.encode()
        head.append(record(b'P', bytes([len(key)]) + key + struct.pack(form, value)))
    path.write_bytes(b''.join(head + body))
    return path


def write_telemetry(path, parameters, times, milligauss, gyro, amperes):
    link = mavlink.MAVLink(None, srcSystem=1, srcComponent=1)
    messages = [link.param_value_encode(k.encode(), v, 9, 1, 0) for k, v in parameters.items()]
    for time, field, rates, current in zip(times, milligauss, gyro, amperes, strict=True):
        values = (round(value) for value in (1e6 * time, 0, 0, 0, *(1000 * rates), *field))
        messages.append(link.raw_imu_encode(*values))
        messages.append(link.sys_status_encode(0, 0, 0, 0, 0, round(100 * current), *[0] * 7))
    stamp = struct.pack('>Q', 1_700_000_000 * 10**6)
    path.write_bytes(b''.join(stamp + message.pack(link) for message in messages))
    return path
