//! A route that keeps what it is sent, and can be made to fail.

use std::sync::{Arc, Mutex};

use async_trait::async_trait;
use serde_json::Value;
use workon::{
    Routes,
    ports::{PortError, PortResult, Route},
};

#[derive(Clone, Default)]
pub struct Inbox(Arc<Mutex<(Vec<Value>, Manner)>>);

#[derive(Clone, Copy, Default)]
pub enum Manner {
    #[default]
    Accept,
    Answer(&'static str),
    Fail,
    Hang,
}

impl Inbox {
    /// As the route `chat`, which also gets notices.
    pub fn routes(&self) -> Routes {
        let route: Arc<dyn Route> = Arc::new(self.clone());
        Routes { by_name: [("chat".into(), route)].into(), notify: Some("chat".into()) }
    }

    pub fn will(&self, manner: Manner) {
        self.0.lock().expect("no test panics here").1 = manner;
    }

    /// One field of every message that was tried.
    pub fn all(&self, field: &str) -> Vec<Value> {
        self.0.lock().expect("no test panics here").0.iter().map(|it| it[field].clone()).collect()
    }

    pub fn count(&self) -> usize {
        self.all("type").len()
    }
}

#[async_trait]
impl Route for Inbox {
    async fn deliver(&self, message: &Value) -> PortResult<String> {
        let manner = {
            let (messages, manner) = &mut *self.0.lock().expect("no test panics here");
            messages.push(message.clone());
            *manner
        };
        match manner {
            Manner::Accept => Ok(String::new()),
            Manner::Answer(answer) => Ok(answer.into()),
            Manner::Fail => Err(PortError::transient("it is down")),
            Manner::Hang => std::future::pending().await,
        }
    }
}
