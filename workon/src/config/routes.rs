//! The tables `[route.NAME]` and `[notify]`.

use std::{collections::BTreeMap, fmt};

use secrecy::SecretString;

use super::{
    error::Fault,
    keys::{Resolver, command, word},
    table::Table,
    value::Value,
};

/// Where a `[route.NAME]` delivers. `Debug` shows only which kind it is.
#[derive(Clone)]
#[non_exhaustive]
pub enum RouteConfig {
    /// To the stdin of this program, with these arguments.
    Command(Vec<String>),
    /// As a `POST` to this URL.
    Url(SecretString),
}

impl fmt::Debug for RouteConfig {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Command(_) => "Command(..)",
            Self::Url(_) => "Url(..)",
        })
    }
}

type Routes = BTreeMap<String, RouteConfig>;

/// No fault here repeats a value, which may be a URL in the wrong place.
pub(super) fn routes(value: &Value<'_>, resolve: &Resolver<'_>) -> Result<Routes, Fault> {
    let misshapen = || value.fault("needs a table for each route, headed like [route.chat]");
    let mut routes = Routes::new();
    for (key, table) in value.toml.as_table().ok_or_else(misshapen)? {
        let (at, toml) = (key.span().start, table.get_ref());
        let name = name(key.get_ref()).ok_or_else(|| {
            Value { at, ..value.clone() }.fault("names must be up to 64 letters, digits, - and _")
        })?;
        if !toml.is_table() {
            return Err(misshapen());
        }
        let entry = Value { name: format!("{}.{name}", value.name), at, toml };
        if routes.insert(name, Table::of(&entry)?.read(|t| route(t, resolve))?).is_some() {
            return Err(entry.fault("is there twice, in different letter case; rename one"));
        }
    }
    Ok(routes)
}

fn route(t: &mut Table<'_>, resolve: &Resolver<'_>) -> Result<RouteConfig, Fault> {
    match (t.get("command"), t.get("url")) {
        (Some(_), Some(url)) => Err(url.fault("is set beside command; keep one of the two")),
        (None, Some(url)) => Ok(RouteConfig::Url(url.private_url()?.as_str().into())),
        (Some(words), None) => match command(&words, resolve)? {
            none if none.is_empty() => Err(words.fault("is empty; name a program")),
            command => Ok(RouteConfig::Command(command)),
        },
        (None, None) => Err(t.lacks("command", "set it, or set url")),
    }
}

pub(super) fn notify(value: &Value<'_>, routes: &Routes) -> Result<String, Fault> {
    let name = value.toml.as_str().and_then(name).filter(|name| routes.contains_key(name));
    name.ok_or_else(|| value.fault(r#"must name a route, such as "chat" for [route.chat]"#))
}

fn name(text: &str) -> Option<String> {
    word(&text.trim().to_lowercase(), "-_").filter(|name| name.len() <= 64)
}

#[cfg(test)]
mod tests {
    use crate::config::Config;

    #[test]
    fn names_match_in_any_case_and_debug_shows_no_secret() {
        let text = "route.Chat.url = 'https://a.example/hush?hush'\nnotify.route = ' CHAT'\n\
                    route.mail.command = ['mail', 'hush']";
        let Config { routes, notify, .. } = Config::from_toml(text).unwrap();
        assert_eq!(format!("{routes:?}"), r#"{"chat": Url(..), "mail": Command(..)}"#);
        assert_eq!(notify.as_deref(), Some("chat"));
    }

    #[test]
    fn a_refusal_gives_the_remedy_and_repeats_no_secret() {
        for (text, remedy) in [
            ("route = 'https://hush'", "headed like [route.chat]"),
            ("route.url = 'https://hush'", "headed like [route.chat]"),
            ("route.'https://hush' = {}", "letters, digits"),
            ("route.a = {}", "set it, or set url"),
            ("route.a.command = []", "name a program"),
            ("route.a.command = 'curl https://hush'", "a list of words"),
            ("route.a.url = 'http://a.example/hush'", "use https://"),
            ("route.a = { url = 'https://hush', command = ['a'] }", "keep one"),
            ("route.a.command = ['a']\nroute.A.command = ['a']", "rename one"),
            ("notify.route = 'https://hush'", "must name a route"),
        ] {
            let error = Config::from_toml(text).unwrap_err().to_string();
            assert!(error.contains(remedy) && !error.contains("hush"), "{text}: {error}");
        }
    }
}
