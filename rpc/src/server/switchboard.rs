//! Carries questions between the paywalls that share this node. Behind a load balancer, a top-up may
//! reach another paywall than the one that is sending its response. It stores nothing, and does not
//! read the questions.

use std::{
    collections::BTreeSet,
    sync::{MutexGuard, PoisonError},
};

use tokio::{
    sync::{Notify, oneshot},
    time::Instant,
};

use super::prelude::*;

const LISTEN_FOR: Duration = Duration::from_secs(5);
/// A paywall that has not listened again this soon after its last call is taken to be gone.
const LISTEN_AGAIN_WITHIN: Duration = Duration::from_secs(3);
const ANSWER_WITHIN: Duration = Duration::from_secs(9);
const MAX_PAYWALLS: usize = 1024;
const MAX_QUESTIONS: usize = 4096;
const MAX_TEXT_BYTES: usize = 16 << 10;

#[derive(Default)]
pub(super) struct Switchboard(Mutex<Lines>);

#[derive(Default)]
struct Lines {
    paywalls: BTreeMap<String, Line>,
    asked: BTreeMap<u64, Asked>,
    last_id: u64,
}

struct Line {
    unheard: Vec<u64>,
    ring: Arc<Notify>,
    gone_at: Instant,
}

struct Asked {
    text: String,
    /// The paywalls that have yet to answer.
    silent: BTreeSet<String>,
    answer: oneshot::Sender<String>,
}

/// A paywall's wait for questions. If that is dropped, the paywall's connection has ended, and
/// nobody should wait for its answers.
struct Listening<'a> {
    board: &'a Switchboard,
    /// None once the wait is over.
    paywall: Option<&'a String>,
}

impl Drop for Listening<'_> {
    fn drop(&mut self) {
        if let Some(paywall) = self.paywall {
            let Lines { paywalls, asked, .. } = &mut *self.board.lines();
            paywalls.remove(paywall);
            asked.retain(|_, it| !(it.silent.remove(paywall) && it.silent.is_empty()));
        }
    }
}

fn busy(what: &str, limit: usize) -> CallError {
    CallError::new(ErrorKind::Busy, format!("too many {what}")).with("limit", limit)
}

impl Switchboard {
    fn lines(&self) -> MutexGuard<'_, Lines> {
        let mut lines = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let now = Instant::now();
        lines.paywalls.retain(|_, line| line.gone_at > now);
        lines
    }

    /// The first answer, or none once every other paywall has said that it has none.
    pub(super) async fn ask(&self, params: AskPaywalls) -> Result<Answer, CallError> {
        let (answer, answered) = oneshot::channel();
        {
            let Lines { paywalls, asked, last_id } = &mut *self.lines();
            asked.retain(|_, it| !it.answer.is_closed());
            if params.text.len() > MAX_TEXT_BYTES {
                return Err(busy("bytes in a question", MAX_TEXT_BYTES));
            }
            if asked.len() >= MAX_QUESTIONS {
                return Err(busy("questions are waiting for an answer", MAX_QUESTIONS));
            }
            *last_id += 1;
            let mut silent = BTreeSet::new();
            for (name, line) in paywalls.iter_mut().filter(|(name, _)| **name != params.paywall) {
                line.unheard.push(*last_id);
                line.ring.notify_one();
                silent.insert(name.clone());
            }
            if silent.is_empty() {
                return Ok(Answer::new(None));
            }
            asked.insert(*last_id, Asked { text: params.text, silent, answer });
        }
        let late = |_| CallError::new(ErrorKind::Busy, "another paywall does not answer");
        Ok(Answer::new(timeout(ANSWER_WITHIN, answered).await.map_err(late)?.ok()))
    }

    pub(super) async fn listen(&self, params: AwaitQuestions) -> Result<Vec<Question>, CallError> {
        let ring = {
            let paywalls = &mut self.lines().paywalls;
            if paywalls.len() >= MAX_PAYWALLS && !paywalls.contains_key(&params.paywall) {
                return Err(busy("paywalls share this node", MAX_PAYWALLS));
            }
            let gone_at = Instant::now() + LISTEN_FOR + LISTEN_AGAIN_WITHIN;
            let new = || Line { unheard: Vec::new(), ring: Arc::default(), gone_at };
            let line = paywalls.entry(params.paywall.clone()).or_insert_with(new);
            line.gone_at = gone_at;
            line.ring.clone()
        };
        let mut call = Listening { board: self, paywall: Some(&params.paywall) };
        timeout(LISTEN_FOR, ring.notified()).await.ok();
        call.paywall = None;
        let Lines { paywalls, asked, .. } = &mut *self.lines();
        let unheard =
            paywalls.get_mut(&params.paywall).map(|line| std::mem::take(&mut line.unheard));
        let open = unheard.into_iter().flatten().filter_map(|id| Some((id, asked.get(&id)?)));
        Ok(open.map(|(id, asked)| Question::new(id, asked.text.clone())).collect())
    }

    pub(super) fn answer(&self, params: AnswerQuestion) -> Answer {
        let all = &mut self.lines().asked;
        if let Some(mut asked) = all.remove(&params.question_id) {
            asked.silent.remove(&params.paywall);
            match params.text.clone() {
                Some(text) => drop(asked.answer.send(text)),
                None if asked.silent.is_empty() => {}
                None => drop(all.insert(params.question_id, asked)),
            }
        }
        Answer::new(params.text)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn nobody_waits_for_a_paywall_whose_connection_has_ended() {
        use futures::FutureExt;

        let board = Switchboard::default();
        let ask = || board.ask(AskPaywalls::new("new".into(), "whose?".into()));
        let mut listening = Box::pin(board.listen(AwaitQuestions::new("old".into())));
        assert!((&mut listening).now_or_never().is_none());
        let mut earlier = Box::pin(ask());
        assert!((&mut earlier).now_or_never().is_none());
        drop(listening);
        assert_eq!(earlier.now_or_never(), Some(Ok(Answer::new(None))));
        assert_eq!(ask().now_or_never(), Some(Ok(Answer::new(None))));
    }

    async fn respond(board: &Switchboard, name: &str, text: Option<&str>) {
        let question = board.listen(AwaitQuestions::new(name.into())).await.unwrap().remove(0);
        let mut answer = AnswerQuestion::new(name.into(), question.question_id);
        answer.text = text.map(|text| format!("{text} {}", question.text));
        board.answer(answer);
    }

    #[tokio::test]
    async fn the_paywall_that_knows_is_heard_after_those_that_do_not() {
        let board = Switchboard::default();
        let ask = || board.ask(AskPaywalls::new("a".into(), "who".into()));
        assert_eq!(ask().await.unwrap().text, None);
        for (known, expected) in [(Some("c"), Some("c who".to_owned())), (None, None)] {
            let ((), (), answer) = tokio::join!(biased; respond(&board, "b", None), respond(&board, "c", known), ask());
            assert_eq!(answer.unwrap().text, expected);
        }
    }
}
