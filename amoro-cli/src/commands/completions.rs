use amoro::Result;
use clap::CommandFactory;
use clap_complete::{Shell, generate};

use crate::arguments::Arguments;
use crate::show::print;

pub fn print_script(shell: Shell) -> Result<()> {
    // Into memory, since `generate` panics when its reader has left.
    let mut script = Vec::new();
    generate(shell, &mut Arguments::command(), "amoro", &mut script);
    print(&script)
}
