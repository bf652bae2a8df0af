//! Takes one ticket to its merge, with the `workon` command's config and credentials.
//!
//! Run `cargo run --example embed -- ENG-12`. It acts on your real Linear and GitHub.

#![allow(clippy::print_stdout, reason = "an example shows its result")]

use workon::{WatchOptions, Workon};

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let ticket = std::env::args().nth(1).ok_or("name a ticket, such as ENG-12")?.parse()?;
    let workon = Workon::from_env().await?;
    workon.engine().watch(&ticket, WatchOptions::default()).await?;
    let ending = workon.driver().run(&ticket).await?;
    println!("{ticket}: {ending}");
    Ok(())
}
