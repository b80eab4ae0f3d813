"""The files of NeMo's RETRO scripts and of Megatron."""
