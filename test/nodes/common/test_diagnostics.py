from hyperfit_ros.nodes.common.diagnostics import OK, WARN, Diagnostics, Status


def test_each_trouble_is_logged_once_until_all_is_well_again(ros, capfd):
    messages = ['fine', '3 lost', 'too dark', '14 lost', 'too dark', 'fine', 'fine', '5 lost']
    pending = iter(Status('eye', OK if text == 'fine' else WARN, text) for text in messages)
    diagnostics = Diagnostics(ros.node, lambda: [next(pending)])
    for _ in messages:
        diagnostics.publish()
    lines = [line for line in capfd.readouterr().err.splitlines() if 'eye: ' in line]
    assert [line.split('eye: ')[1] for line in lines] == ['3 lost', 'too dark', 'fine', '5 lost']
