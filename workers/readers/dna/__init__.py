"""Genomes: FASTA and 2bit, as they are or inside bgzip or gzip."""

from hicserve.workers.readers.dna.genome import Genome, GenomeIndex, open_genome

__all__ = ["Genome", "GenomeIndex", "open_genome"]
