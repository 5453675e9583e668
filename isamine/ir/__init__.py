"""Terms: types, evaluation, SMT export and text form."""
