import numpy as np

from training.prompts import BACKGROUND, ENCLOSURE, FIRST_PROMPTS, OBJECT, draw_prompts

STYLES = np.repeat(list(FIRST_PROMPTS), 20)
DISKS = np.broadcast_to(np.hypot(*(np.indices((64, 64)) - 30)) < 14, (len(STYLES), 64, 64))


def test_first_prompts_agree_with_truth():
    prompts = draw_prompts(DISKS, np.zeros_like(DISKS), STYLES, is_first=True, seed=0)
    assert not (prompts[:, OBJECT] & ~DISKS).any()
    assert not (prompts[:, BACKGROUND] & DISKS).any()
    is_enclosure = np.isin(STYLES, ["lasso", "box"])
    assert prompts[~is_enclosure, OBJECT].any(axis=(1, 2)).all()
    assert prompts[is_enclosure, ENCLOSURE][:, DISKS[0]].mean(axis=1).min() > 0.9


def test_corrections_lie_in_errors():
    predictions, styles = np.roll(DISKS, 8, axis=2), np.where(STYLES == "fill", "stroke", STYLES)
    prompts = draw_prompts(DISKS, predictions, styles, is_first=False, seed=0)
    assert prompts.any(axis=(1, 2, 3)).all()
    assert not (prompts[:, OBJECT] & ~(DISKS & ~predictions)).any()
    assert not (prompts[:, BACKGROUND] & ~(predictions & ~DISKS)).any()
