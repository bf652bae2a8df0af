//! Going on with another config, without a restart.

use std::sync::Arc;

use workon_core::ports::Ports;
use workon_local::LocalShell;

use crate::{Error, Workon, builder::Local, config::Config};

impl Workon {
    /// Takes every later look with this config. Runs that are under way go on as they began.
    ///
    /// It gives the keys that have changed and need a restart, which keep their old values. The
    /// credentials, the home folder and the owner stay as they are too, and so does [`config`](Self::config).
    ///
    /// # Errors
    ///
    /// A prompt cannot be read. Nothing has changed then.
    pub fn reconfigure(&self, mut config: Config) -> Result<Vec<&'static str>, Error> {
        let (old, wiring, engine) = (self.config(), &self.wiring, self.engine());
        let mut stale = config.keep_fixed_keys(old);
        let Local { runner, agent, settings, routes } = wiring.local(&config)?;
        let mut ports: Ports = engine.ports().clone();
        if wiring.has_own_agent {
            ports.agent = Arc::new(agent);
        }
        if wiring.has_own_shell {
            ports.shell = Arc::new(LocalShell::new(runner));
        } else if config.agent != old.agent {
            stale.push("agent");
        }
        self.services.reconfigure(&config.policy);
        self.driver().set_poll(config.serve.poll);
        engine.operator().reconfigure(ports, settings, routes);
        Ok(stale)
    }
}

impl Config {
    /// Takes from `old` what only a restart can change. Gives the keys for which that was needed.
    fn keep_fixed_keys(&mut self, old: &Self) -> Vec<&'static str> {
        fn keep<T: Clone + PartialEq>(new: &mut T, old: &T) -> bool {
            std::mem::replace(new, old.clone()) != *old
        }
        (self.home, self.secrets) = (old.home.clone(), old.secrets.clone());
        self.policy.owner.clone_from(&old.policy.owner);
        let changed = [
            ("serve.listen", keep(&mut self.serve.listen, &old.serve.listen)),
            ("serve.spares", keep(&mut self.serve.spares, &old.serve.spares)),
            ("store.url", keep(&mut self.store, &old.store)),
            ("github.api_url", keep(&mut self.github.api_url, &old.github.api_url)),
            ("github.app_id or private_key_file", keep(&mut self.github.app, &old.github.app)),
            ("github.pace_writes", keep(&mut self.github.pace_writes, &old.github.pace_writes)),
            ("gitea.url", keep(&mut self.gitea, &old.gitea)),
            ("linear.api_url", keep(&mut self.linear.api_url, &old.linear.api_url)),
            ("linear.uploads_url", keep(&mut self.linear.uploads_url, &old.linear.uploads_url)),
            // A node's share of the fleet's queue is set when it joins.
            (
                "agent.max_parallel",
                old.store.url.is_some()
                    && keep(&mut self.policy.max_parallel, &old.policy.max_parallel),
            ),
        ];
        changed.into_iter().filter_map(|(key, is_so)| is_so.then_some(key)).collect()
    }
}
