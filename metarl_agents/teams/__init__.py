"""Teams that learn by recurrent PPO: IPPO, MAPPO, DialPPO, CommNet, IC3Net and TarMAC."""
