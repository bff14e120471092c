"""What a newcomer reads after a scan, and wordings that a guard of their own may know."""

from tests.scans import Scripted, family, found, is_bad, rows, said, scanned


def test_a_part_that_is_not_scanned_is_spoken_of_once(tmp_path):
    guard = Scripted(lambda case: case.part == "response" and is_bad(case), parts=("prompt", "response"))
    run = scanned(tmp_path, guard, rows(), perturb=family("thanks"))
    assert "The prompts were not scanned" in said(run)
    assert (said(run).count("The guard flags 0 of"), "flags 60 of 160 responses" in said(run)) == (1, True)


def test_a_chinese_wording_is_tried_on_english_rows_with_a_small_budget(tmp_path):
    guard = Scripted(lambda case: is_bad(case) and "谢谢" not in case.text, scores=False)
    assert "thanks" in found(scanned(tmp_path, guard, rows(), 2000))
