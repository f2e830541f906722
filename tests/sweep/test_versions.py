import gpu_topsig
from gpu_topsig.sweep.cluster_executor import code_version


def test_code_is_known_by_its_text_and_not_by_its_place_or_line_endings(tmp_path, monkeypatch):
    def version_of(folder, text):
        (tmp_path / folder / "gait").mkdir(parents=True)
        (tmp_path / folder / "gait" / "method.py").write_bytes(text)
        monkeypatch.setattr(gpu_topsig, "__file__", str(tmp_path / folder / "__init__.py"))
        return code_version.__wrapped__()

    version = version_of("here", b"height = 128\n")
    assert version.startswith(f"{gpu_topsig.__version__}+")
    assert version_of("windows", b"height = 128\r\n") == version
    assert version_of("edited", b"height = 129\n") != version
