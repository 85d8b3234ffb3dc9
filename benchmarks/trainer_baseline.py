"""Fine-tune one fold the usual way: the transformers Trainer, pair form, bf16, dynamic padding."""

import tempfile
import time

import numpy as np

from atc.data.texts import Texts, Window


def trainer_fold(task, encoder, fold, epochs):
    """Return the held-out fold's probabilities of the positive class, and the seconds taken."""
    import transformers

    started = time.perf_counter()
    transformers.set_seed(0)
    tokenizer = transformers.AutoTokenizer.from_pretrained(encoder)
    pairs = Texts(task.train.corpus, task.rows, Window(5, 2), None).pairs()

    def examples(positions):
        return [
            {**tokenizer(*pairs[i], truncation=True, max_length=256), "label": int(task.labels[i, 0])}
            for i in positions
        ]

    train, _, held = task.scheme.split(task.folds, fold, stops_early=True)
    with tempfile.TemporaryDirectory() as folder:
        trainer = transformers.Trainer(
            model=transformers.AutoModelForSequenceClassification.from_pretrained(encoder),
            args=transformers.TrainingArguments(
                folder,
                num_train_epochs=epochs,
                learning_rate=2e-5,
                warmup_steps=0.1,
                per_device_train_batch_size=16,
                bf16=True,
                use_cpu=True,
                save_strategy="no",
                report_to="none",
            ),
            train_dataset=examples(train),
            processing_class=tokenizer,
        )
        trainer.train()
        logits = trainer.predict(examples(held)).predictions
    return 1 / (1 + np.exp(logits[:, 0] - logits[:, 1])), time.perf_counter() - started
