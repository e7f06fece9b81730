"""What is installed works away from the checkout."""

import re
import shutil
import subprocess

import pytest

from clients import run
from harness.cluster import COMBINED
from harness.messages import METADATA
from harness.programs import DEFAULT_KLAMM, ROOT
from harness.records import build
from harness.wire import HOST

pytestmark = pytest.mark.klamm_only


@pytest.fixture(scope="module")
def package(tmp_path_factory):
    if shutil.which("dpkg-shlibdeps") is None:
        pytest.skip("this system has no tools for Debian packages")
    output = tmp_path_factory.mktemp("package")
    return run([ROOT / "packaging/make-deb.sh", DEFAULT_KLAMM.parent, output]).stdout.strip()


@pytest.fixture(scope="module")
def tree(package, tmp_path_factory):
    tree = tmp_path_factory.mktemp("tree")
    run(["dpkg-deb", "--extract", package, tree])
    return tree


def test_package_names_its_libraries(package):
    depends = run(["dpkg-deb", "--field", package, "Depends"]).stdout
    assert {"libc6", "libzstd1", "libisal2"} <= set(re.findall(r"[\w.+-]+", depends))


def test_the_package_installs_serves_upgrades_and_leaves(package, tmp_path):
    """In a throwaway copy of this system."""
    scripts = ROOT / "tests/packages"
    enter = [scripts / "enter.sh", "/", tmp_path]
    if subprocess.run([*enter, "true"], capture_output=True, check=False).returncode != 0:
        pytest.skip("this needs root, namespaces and overlayfs")
    shutil.copytree(scripts, tmp_path, dirs_exist_ok=True)
    tmp_path.chmod(0o755)
    shutil.copy(package, tmp_path / "klamm.deb")
    run([*enter, "/files/lifecycle.sh", ROOT])


def test_the_units_command_serves_with_the_example_settings(tree, clusters):
    cluster = clusters.new([COMBINED])
    (node,) = cluster.nodes
    unit = (tree / "lib/systemd/system/klamm.service").read_text()
    command = re.search(r"^ExecStart=(.*)$", unit, re.MULTILINE)[1].split()
    command = [f"{tree}{word}" if word.startswith("/") else word for word in command]
    for setting in (f"log.dirs={node.data}", f"listeners=PLAINTEXT://{HOST}:{node.port}"):
        command += ["--override", setting]
    node.start(command)
    cluster.wait_for_brokers()
    topic = cluster.create_topic()
    with node.connect() as connection:
        assert connection.produce(topic, build([b"packaged"])).base_offset == 0


def test_the_simulator_has_its_scenarios(tree, tmp_path):
    command = [tree / "usr/bin/klamm-sim", "run", "single-node-crash", "--seed", "1", "--json"]
    assert b'"pass"' in subprocess.check_output(command, cwd=tmp_path, timeout=90)


@pytest.mark.parametrize("program", ["klamm", "klamm-sim"])
def test_the_manual_page_has_every_command(tree, program):
    page = run(["zcat", tree / f"usr/share/man/man1/{program}.1.gz"]).stdout.replace("\\-", "-")
    usage = run([tree / "usr/bin" / program, "--help"]).stdout
    commands = set(re.findall(rf"^(?:[Uu]sage:)? +{program} ([a-z][\w-]*)", usage, re.MULTILINE))
    assert commands == set(re.findall(r"^\.TP\n\.BR? ([a-z][\w-]*)", page, re.MULTILINE))


@pytest.mark.parametrize("program", ["klamm", "klamm-sim"])
def test_the_version_is_printed(tree, program):
    printed = run([tree / "usr/bin" / program, "--version"]).stdout
    assert re.fullmatch(rf"{program} \d+\.\d+\.\d+\n", printed)


def test_the_entry_point_formats_and_serves_from_variables(tree, clusters):
    cluster = clusters.new([COMBINED])
    (node,) = cluster.nodes
    settings = cluster.identity_of(node)
    variables = [f"KAFKA_{key.upper().replace('.', '_')}={each}" for key, each in settings.items()]
    variables += [f"PATH={tree}/usr/bin", f"CLUSTER_ID={cluster.id}"]
    node.start(["env", *variables, str(ROOT / "packaging/entrypoint.sh")])
    cluster.wait_for_brokers()
    with node.connect() as connection:
        assert connection.call(METADATA).cluster_id == cluster.id
