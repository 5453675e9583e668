"""Greedy decoding under a grammar, in batches that share the work on their prompts' common start."""

import copy
from collections.abc import Iterator, Sequence
from functools import partial

import llguidance
import llguidance.hf
import torch
import transformers
from torch.nn.functional import linear

from isamine.knowledge.hub import snapshot
from isamine.synthesis.language_model import Question

MAX_TOKENS = 32
_BATCH = 16
_WIDENED_ROWS = 512
_FEW_TOKENS = 3


def compute_in_float32(model: torch.nn.Module) -> None:
    """Without bfloat16 instructions, torch's products in that format are slow. Its weights take half the memory."""
    for module in model.modules():
        if isinstance(module, torch.nn.Linear):
            module.forward = partial(_linear, module)
        elif isinstance(module, torch.nn.Embedding):
            module.register_forward_hook(lambda _module, _tokens, rows: rows.float())
        else:
            for weights in module.parameters(recurse=False):
                weights.data = weights.data.float()


def _linear(layer: torch.nn.Linear, inputs: torch.Tensor) -> torch.Tensor:
    """Widens a few rows at a time, which stay in the processor's cache. For a few tokens that does not pay."""
    if inputs.numel() <= _FEW_TOKENS * layer.in_features:
        product = linear(inputs.bfloat16(), layer.weight).float()
    else:
        product = torch.cat([linear(inputs, rows.float()) for rows in layer.weight.split(_WIDENED_ROWS)], -1)
    return product if layer.bias is None else product + layer.bias


class Decoder:
    def __init__(self, name: str) -> None:
        transformers.logging.set_verbosity_error()
        transformers.logging.disable_progress_bar()
        folder = snapshot(name)
        self.tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
        self.model = transformers.AutoModelForCausalLM.from_pretrained(
            folder, dtype=torch.bfloat16, use_safetensors=True
        )
        if not torch.cpu._is_avx512_bf16_supported():
            compute_in_float32(self.model)
        self.vocabulary = llguidance.hf.from_tokenizer(self.tokenizer, n_vocab=self.model.config.vocab_size, slices=[])
        self.start: list[int] = []
        """The tokens that the last prompts had in common."""
        self.tokens(({"role": "user", "content": "?"},))  # A model with no chat template fails here.

    def tokens(self, messages: Sequence[dict[str, str]]) -> list[int]:
        text = self.tokenizer.apply_chat_template(
            list(messages), tokenize=False, add_generation_prompt=True, enable_thinking=False
        )
        return list(self.tokenizer.encode(text, add_special_tokens=False))

    def answers(self, questions: Sequence[Question]) -> Iterator[tuple[int, str]]:
        """Each question's number and its answer, as they are finished."""
        prompts = [self.tokens(question.messages) for question in questions]
        differing = (n for n, tokens in enumerate(zip(*prompts, strict=False)) if len(set(tokens)) > 1)
        shared = max(next(differing, min(map(len, prompts)) - 1), 1)
        order = sorted(range(len(prompts)), key=lambda number: len(prompts[number]))
        if not (self.start and all(prompt[:-1][: len(self.start)] == self.start for prompt in prompts)):
            with torch.inference_mode():
                self.cache = self.model(torch.tensor([prompts[0][:shared]]), use_cache=True, logits_to_keep=1).cache
            self.start = prompts[0][:shared]
        for start in range(0, len(order), _BATCH):
            batch = order[start : start + _BATCH]
            with torch.inference_mode():
                texts = self.batch([prompts[n][len(self.start) :] for n in batch], [questions[n] for n in batch])
            yield from zip(batch, texts, strict=True)

    def batch(self, prompts: Sequence[list[int]], questions: Sequence[Question]) -> list[str]:
        """`prompts` are what follows the common start."""
        cache, shared, longest = copy.deepcopy(self.cache), len(self.start), max(map(len, prompts))
        tokens = torch.tensor([[0] * (longest - len(prompt)) + prompt for prompt in prompts])
        mask = torch.tensor([[1] * shared + [0] * (longest - len(prompt)) + [1] * len(prompt) for prompt in prompts])
        cache.batch_repeat_interleave(len(prompts))
        matchers = [llguidance.LLMatcher(self.vocabulary, question.grammar, log_level=0) for question in questions]
        said: list[list[int]] = [[] for _ in prompts]
        complete = [0] * len(prompts)
        live = list(range(len(prompts)))
        for _ in range(max(MAX_TOKENS, *(question.longest for question in questions))):
            positions = (mask.cumsum(1) - 1)[:, -tokens.shape[1] :]
            logits = self.model(
                tokens, attention_mask=mask, position_ids=positions, cache=cache, use_cache=True, logits_to_keep=1
            ).logits[:, -1]
            going = []
            for row, number in enumerate(live):
                allowed = torch.frombuffer(bytearray(matchers[number].compute_logit_bias()), dtype=torch.uint8)
                token = int(logits[row].masked_fill(allowed[: logits.shape[1]] == 0, -torch.inf).argmax())
                if token != self.vocabulary.eos_token and matchers[number].consume_token(token):
                    said[number].append(token)
                    complete[number] = len(said[number]) if matchers[number].is_accepting() else complete[number]
                    going.append(row)
            if not going:
                break
            if len(going) < len(live):
                cache.batch_select_indices(torch.tensor(going))
            live, mask = [live[row] for row in going], torch.nn.functional.pad(mask[going], (0, 1), value=1)
            tokens = torch.tensor([said[number][-1:] for number in live])
        return [self.tokenizer.decode(text[:length]).strip() for text, length in zip(said, complete, strict=True)]
