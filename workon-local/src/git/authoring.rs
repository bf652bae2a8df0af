//! Makes commits: whose they are, whether they are signed, and their trailers.

use std::{collections::HashMap, ffi::OsStr};

use workon_core::{
    facts::Author,
    id::Sha,
    ports::{NewCommit, PortError, PortResult},
    text::commit::keeping_ci,
};

use super::{
    clone::BareClone,
    history::Commit,
    process::{Call, fields, object_id},
};

/// The name and address on commits that are never pushed.
pub(super) const NOBODY: [&str; 2] = ["workon", "workon@localhost"];
const SIGNOFF: &str = "Signed-off-by: ";

/// Whose a commit will be.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Authorship {
    /// As git writes it: `Name <address>`.
    pub author: String,
    /// Likewise.
    pub committer: String,
    /// Whether git is set to sign it.
    pub is_signed: bool,
}

/// Writes commits into a clone.
pub(super) struct Committer<'a> {
    clone: &'a BareClone<'a>,
    /// Variables for the parts of an identity that git does not know already.
    identity: Vec<(String, String)>,
    sign: bool,
    /// The trailer that signs a commit off, if the repository wants one.
    signoff: Option<String>,
}

impl<'a> Committer<'a> {
    pub async fn new(clone: &'a BareClone<'a>, new: &NewCommit) -> PortResult<Self> {
        let mut committer = Self::of(clone, &new.account, new.as_account).await?;
        if new.signoff {
            let author = committer.who("var GIT_AUTHOR_IDENT").await?;
            committer.signoff = Some(format!("{SIGNOFF}{author}"));
        }
        Ok(committer)
    }

    /// Commits as the account if that is asked for, or if git does not know who the user is.
    pub async fn of(
        clone: &'a BareClone<'a>,
        account: &Author,
        as_account: bool,
    ) -> PortResult<Self> {
        let listing = clone.git("config --list -z").run().await?;
        let entries: Vec<_> = fields(&listing).map(String::from_utf8_lossy).collect();
        let config: HashMap<_, _> =
            entries.iter().map(|entry| entry.split_once('\n').unwrap_or((entry, "true"))).collect();
        let set = |key: &str| !as_account && config.get(key).is_some_and(|value| !value.is_empty());
        let exported = |name: &str| {
            clone.runner.environment.get(OsStr::new(name)).is_some_and(|value| !value.is_empty())
        };

        let login = format!("{}{}", account.login, if account.bot { "[bot]" } else { "" });
        let mut identity = Vec::new();
        for (variable, role, part, fallback) in parts(&login, &clone.repo.no_reply(&login)) {
            let known = exported(&variable)
                || set(&format!("{role}.{part}"))
                || set(&format!("user.{part}"))
                || (part == "email" && exported("EMAIL") && !as_account);
            if !known {
                identity.push((variable, fallback));
            }
        }
        let sign = config.get("commit.gpgsign").is_some_and(|value| {
            !["", "false", "no", "off", "0"].contains(&value.to_ascii_lowercase().as_str())
        });
        Ok(Self { clone, identity, sign, signoff: None })
    }

    pub async fn authorship(&self) -> PortResult<Authorship> {
        Ok(Authorship {
            author: self.who("var GIT_AUTHOR_IDENT").await?,
            committer: self.who("var GIT_COMMITTER_IDENT").await?,
            is_signed: self.sign,
        })
    }

    async fn who(&self, question: &'static str) -> PortResult<String> {
        let mut answer = self.identified(self.clone.git(question)).text().await?;
        // What follows the address is the time.
        answer.truncate(answer.rfind('>').map_or(0, |end| end + 1));
        Ok(answer)
    }

    /// Makes commits that are never pushed, and so cannot fail for want of a signing key.
    pub fn private(clone: &'a BareClone<'a>) -> Self {
        let identity = parts(NOBODY[0], NOBODY[1]).map(|(variable, .., value)| (variable, value));
        Self { clone, identity: identity.collect(), sign: false, signoff: None }
    }

    /// The same with a fixed date, so that the same files always make the same commit.
    pub fn timeless(clone: &'a BareClone<'a>) -> Self {
        let mut committer = Self::private(clone);
        let dates = ["GIT_AUTHOR_DATE", "GIT_COMMITTER_DATE"];
        committer.identity.extend(dates.map(|name| (name.into(), "@0 +0000".into())));
        committer
    }

    pub async fn write(&self, tree: &Sha, parents: &[&Sha], message: &str) -> PortResult<Sha> {
        self.finish(self.call(tree, parents, message)).await
    }

    pub async fn write_new(
        &self,
        tree: &Sha,
        parents: &[&Sha],
        new: &NewCommit,
    ) -> PortResult<Sha> {
        self.write(tree, parents, &with_trailers(&new.message, &new.trailers)).await
    }

    /// Makes a commit again on other parents, keeping its author and message.
    pub async fn replay(&self, old: &Commit, tree: &Sha, parents: &[&Sha]) -> PortResult<Sha> {
        let [name, email, date] = &old.author;
        let call = self.call(tree, parents, &old.message).env("GIT_AUTHOR_NAME", name);
        self.finish(call.env("GIT_AUTHOR_EMAIL", email).env("GIT_AUTHOR_DATE", format!("@{date}")))
            .await
    }

    fn call(&self, tree: &Sha, parents: &[&Sha], message: &str) -> Call<'a> {
        let message = self.clone.runner.redactor.redact(message).replace('\0', "");
        // The agent's own `git commit -s` signs off as nobody.
        let by_nobody = format!("\n{SIGNOFF}{} <{}>", NOBODY[0], NOBODY[1]);
        let message = keeping_ci(&message)
            .replace(&format!("\n{by_nobody}\n"), "\n\n")
            .replace(&by_nobody, "");
        let message = with_trailers(&message, self.signoff.as_slice());
        let call = self.clone.git("commit-tree").args(self.sign.then_some("-S")).arg(tree.as_str());
        let call = call.args(parents.iter().flat_map(|parent| ["-p", parent.as_str()]));
        self.identified(call).input(format!("{}\n", message.trim()))
    }

    fn identified(&self, call: Call<'a>) -> Call<'a> {
        self.identity.iter().fold(call, |call, (name, value)| call.env(name, value))
    }

    async fn finish(&self, call: Call<'_>) -> PortResult<Sha> {
        let output = call.output().await?;
        match output.code {
            Some(0) => object_id(&output.stdout),
            Some(_) if self.sign => Err(PortError::misconfigured(format!(
                "{}\nLet your signing key work without a prompt, or turn commit.gpgSign off.",
                output.error()
            ))),
            _ => Err(output.error()),
        }
    }
}

/// The variable, role, part and value of each of the four parts of a commit's identity.
fn parts(
    name: &str,
    email: &str,
) -> impl Iterator<Item = (String, &'static str, &'static str, String)> {
    ["author", "committer"].into_iter().flat_map(move |role| {
        [("name", name), ("email", email)].map(|(part, value)| {
            (format!("GIT_{role}_{part}").to_uppercase(), role, part, value.to_owned())
        })
    })
}

/// The message with those of the trailers that it lacks, all in one closing block.
pub(super) fn with_trailers(message: &str, trailers: &[String]) -> String {
    let mut message = message.trim().replace("\r\n", "\n");
    let is_trailer = |line: &str| {
        line.split_once(": ").is_some_and(|(key, _)| {
            !key.is_empty() && key.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'-')
        })
    };
    for trailer in trailers {
        let last = message.rsplit_once("\n\n").map(|(_, last)| last);
        match last.filter(|last| last.lines().all(is_trailer)) {
            Some(block) if block.lines().any(|line| line == trailer) => {}
            Some(_) => message = format!("{message}\n{trailer}"),
            None => message = format!("{message}\n\n{trailer}"),
        }
    }
    message
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn trailers_end_up_once_in_the_last_paragraph() {
        for (message, expected) in [
            ("fix: it", "fix: it\n\nA: 1\nB: 2"),
            ("Fix\r\n\r\nWhy.\r\n", "Fix\n\nWhy.\n\nA: 1\nB: 2"),
            ("Fix\n\nSigned-off-by: Ana", "Fix\n\nSigned-off-by: Ana\nA: 1\nB: 2"),
            ("Fix\n\nB: 2\n", "Fix\n\nB: 2\nA: 1"),
            ("Fix\n\nA: 1\n\nSee this: why", "Fix\n\nA: 1\n\nSee this: why\n\nA: 1\nB: 2"),
        ] {
            assert_eq!(with_trailers(message, &["A: 1".into(), "B: 2".into()]), expected);
        }
    }
}
