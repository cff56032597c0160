//! This module remembers answers, so that a shared or a recursive definition is compared once.
//!
//! A question that comes up again while it is still open is assumed to hold. That is sound,
//! because it has come up for a smaller part of the value. If the question then fails, whatever
//! was proved in the meantime is forgotten.

use std::collections::HashMap;
use std::hash::Hash;

enum Answer<Why> {
    Assumed { was_used: bool },
    Settled(Result<(), Why>),
}

pub(super) struct Memo<Question, Why> {
    answers: HashMap<Question, Answer<Why>>,
    /// The questions that hold, in the order in which they were settled.
    proved: Vec<Question>,
}

pub(super) struct Opened<Question> {
    question: Question,
    proved_before: usize,
}

impl<Question: Clone + Eq + Hash, Why: Clone> Memo<Question, Why> {
    pub fn new() -> Self {
        Self { answers: HashMap::new(), proved: Vec::new() }
    }

    pub fn recall(&mut self, question: &Question) -> Option<Result<(), Why>> {
        Some(match self.answers.get_mut(question)? {
            Answer::Assumed { was_used } => {
                *was_used = true;
                Ok(())
            }
            Answer::Settled(answer) => answer.clone(),
        })
    }

    pub fn assume(&mut self, question: Question) -> Opened<Question> {
        self.answers.insert(question.clone(), Answer::Assumed { was_used: false });
        Opened { question, proved_before: self.proved.len() }
    }

    pub fn settle(&mut self, opened: Opened<Question>, answer: Result<(), Why>) {
        let holds = answer.is_ok();
        let assumption = self.answers.insert(opened.question.clone(), Answer::Settled(answer));
        if holds {
            self.proved.push(opened.question);
        } else if matches!(assumption, Some(Answer::Assumed { was_used: true })) {
            for question in self.proved.drain(opened.proved_before..) {
                self.answers.remove(&question);
            }
        }
    }
}
