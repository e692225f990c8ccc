"""Models with frozen parts, and those of transformers, PEFT and timm, built small from a config."""

import copy

import pytest

torch = pytest.importorskip("torch")
pbt = pytest.importorskip("pacbayes.torch")
nn, data = torch.nn, torch.utils.data
DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
QUICK = {"prior_epochs": 2, "epochs": 2, "batch_size": 16, "rng": 0}


def rows_through(layer):
    """A list that takes the number of rows in each call of the layer, or of a copy."""
    seen = []
    layer.register_forward_hook(lambda _, args, output: seen.append(len(output)))
    return seen


def backbone():
    layers = nn.Linear(64, 32), nn.BatchNorm1d(32), nn.BatchNorm1d(32, affine=False), nn.Dropout()
    return [layer.requires_grad_(False) for layer in layers]


@pytest.mark.parametrize("nested", [False, True])
def test_a_frozen_part_stays_frozen_and_runs_once_a_phase(digits, nested):
    layers = backbone()
    seen, before = rows_through(layers[0]), copy.deepcopy(nn.Sequential(*layers).state_dict())
    module = nn.Sequential(*([nn.Sequential(*layers)] if nested else layers), nn.Linear(32, 10))
    rows = data.TensorDataset(*digits[:800])
    options = {"prior_epochs": 12, "epochs": 12, "learning_rate": 0.1, "batch_size": 32, "rng": 0}
    result = pbt.fit(module.to(DEVICE), rows, draws=12_000, **options)
    assert sum(seen) < 800 + 240 + 400  # Training, scoring 50 draws a row, and the probes.
    assert result.certificate.empirical < 0.3
    kept = result._saved.predictor.module.cpu()
    after = (kept[0] if nested else kept[:-1]).state_dict()
    torch.testing.assert_close(after, before, rtol=0, atol=0)


def test_the_order_of_a_set_is_no_state_to_probe_for(digits):
    """Transformers hold sets of names, whose order depends on the process and on the copy."""
    from pacbayes.torch._sampler import require_unchanged

    used = nn.Linear(64, 2)
    seen, fresh = rows_through(used), copy.deepcopy(used)
    used.names, fresh.names = {8} | {0}, {0} | {8}
    assert list(used.names) != list(copy.deepcopy(fresh).names)
    require_unchanged(used, fresh, {0: digits[:2][0]})
    assert sum(seen) == 4


class Around(nn.Module):
    """A frozen part whose kept output cannot stand in, as ``how`` says."""

    def __init__(self, how):
        super().__init__()
        self.first, self.second = nn.Linear(64, 64), nn.Linear(64, 64)
        self.requires_grad_(False)
        self.how, self.head = how, nn.Sequential(nn.BatchNorm1d(64), nn.Linear(64, 10))

    def forward(self, x):
        if self.how == "augments" and self.training:
            x = x + torch.randn_like(x) / 10
        early = self.first(x)
        return self.head(self.second(early) + (early if self.how == "skips" else 0))


@pytest.mark.parametrize("how", ["augments", "skips"])
def test_a_frozen_part_that_must_run_again_does(digits, how):
    module = Around(how)
    seen = rows_through(module.first)
    options = {"prior_epochs": 5, "epochs": 1, "learning_rate": 0.05, "rng": 0}
    result = pbt.fit(module, data.TensorDataset(*digits[:600]), predictor="draw", **options)
    assert sum(seen) > 5 * 420
    assert result.certificate.empirical < 0.3


@pytest.fixture(scope="module")
def transformers():
    return pytest.importorskip("transformers")


def encoder(transformers):
    sizes = {"hidden_size": 16, "intermediate_size": 16, "initializer_range": 0.3}
    config = transformers.BertConfig(
        vocab_size=9, num_hidden_layers=1, num_attention_heads=2, **sizes
    )
    return transformers.BertForSequenceClassification(config).to(DEVICE)


def decoder(transformers):
    ids = {"pad_token_id": 0, "bos_token_id": 1, "eos_token_id": 1}
    config = transformers.GPT2Config(vocab_size=9, n_embd=16, n_layer=1, n_head=2, **ids)
    return transformers.GPT2ForSequenceClassification(config).to(DEVICE)


@pytest.fixture
def loader(transformers):
    from tokenizers import Tokenizer, models

    words = Tokenizer(models.WordLevel({"[PAD]": 0}, unk_token="[PAD]"))
    tokenizer = transformers.PreTrainedTokenizerFast(tokenizer_object=words, pad_token="[PAD]")
    tokens = [torch.randint(1, 9, (5 + row % 4,)).tolist() for row in range(80)]
    rows = [{"input_ids": x, "label": int(x[0] > 4)} for x in tokens]
    collate_fn = transformers.DataCollatorWithPadding(tokenizer)
    return data.DataLoader(rows, 80, shuffle=True, collate_fn=collate_fn)


@pytest.mark.parametrize("make", [encoder, decoder])
def test_a_head_on_a_transformer(transformers, loader, make):
    model = make(transformers)
    model.base_model.requires_grad_(False)
    seen = rows_through(model.get_input_embeddings())
    result = pbt.fit(model, loader, draws=2400, **QUICK | {"prior_epochs": 10})
    assert result.certificate.n == 24
    assert sum(seen) < 500
    assert result.predict(next(iter(loader))).shape == (80,)


def test_a_whole_transformer_saves_itself(transformers, loader, tmp_path):
    result = pbt.fit(encoder(transformers), loader, predictor="draw", prior_share=0, **QUICK)
    result.module.save_pretrained(tmp_path)
    again = transformers.AutoModelForSequenceClassification.from_pretrained(tmp_path)
    assert pbt.weights_sha256(again) == result.certificate.provenance.weights_sha256
    batch = next(iter(loader))
    errors = again(**batch).logits.argmax(1) != batch["labels"]
    assert errors.double().mean().item() == result.certificate.empirical


def test_lora(transformers, loader, tmp_path):
    peft = pytest.importorskip("peft")
    base = encoder(transformers)
    config = peft.LoraConfig(task_type="SEQ_CLS", r=2, target_modules=["query", "value"])
    model = peft.get_peft_model(copy.deepcopy(base), config)
    assert pbt.fit(model, loader, draws=100, **QUICK).certificate.n == 24
    result = pbt.fit(model, loader, predictor="draw", **QUICK)
    assert type(result.module) is type(model)
    result.module.save_pretrained(tmp_path / "adapter")
    base.classifier.reset_parameters()
    again = peft.PeftModel.from_pretrained(base, tmp_path / "adapter")
    assert pbt.weights_sha256(again) == result.certificate.provenance.weights_sha256
    result.save(tmp_path)
    batch = next(iter(loader)).to(DEVICE)
    predictions = pbt.CertifiedNetwork.load(tmp_path, model).predict(batch)
    assert torch.equal(predictions, again(**batch).logits.argmax(1))


@pytest.mark.parametrize("name", ["test_resnet", "test_vit", "test_efficientnet"])
@pytest.mark.parametrize("predictor", ["gibbs", "draw"])
def test_a_head_on_a_timm_model(name, predictor):
    timm = pytest.importorskip("timm", reason="needs timm, and a torchvision built for this torch")
    model = timm.create_model(name, num_classes=3, drop_path_rate=0.2).requires_grad_(False)
    model.get_classifier().requires_grad_()
    seen = rows_through(next(x for x in model.modules() if isinstance(x, nn.Conv2d)))
    rows = data.TensorDataset(torch.rand(64, 3, 160, 160), torch.randint(3, (64,)))
    options = QUICK | {"prior_epochs": 10, "draws": 1900, "predictor": predictor}
    kept = pbt.fit(model.to(DEVICE), data.DataLoader(rows), **options)._saved.predictor.module
    assert sum(seen) < 450
    torch.testing.assert_close(dict(kept.named_buffers()), dict(model.named_buffers()))
